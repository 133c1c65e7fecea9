"""Running a study, and looking after its store: status, verify, replay and export."""
