"""Draw a page of findings, figures and tables. Nothing here knows about a particular job."""
