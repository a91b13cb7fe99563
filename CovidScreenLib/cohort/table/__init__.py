"""The tables and PDFs that describe a cohort. All of them are derived from its results."""
