"""What the panel and the console can do, as steps for `tasks` to run."""
