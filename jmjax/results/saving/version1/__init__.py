"""Reading the files of jmjax 0.1.0. What these modules know of that release must never change."""
