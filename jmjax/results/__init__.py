"""What fitting and sampling return, and how it is shown, compared and saved."""
