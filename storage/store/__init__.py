"""The zarr store of a study's results. docs/store.md describes the format and its protocol."""
