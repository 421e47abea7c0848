"""From files and tables to checked cohorts and design matrices."""
