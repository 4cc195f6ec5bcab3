"""Render an HTML report from text, figures and tables. This code is shared by all the commands that write reports."""
