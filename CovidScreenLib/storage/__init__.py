"""What CovidScreen keeps on disk: output folders, results, a reader's work, and the records of a batch."""
