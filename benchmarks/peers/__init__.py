"""What a user would run instead. Each job returns its estimates, as (replication, ...)."""
