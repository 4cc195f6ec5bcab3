"""Self-contained HTML reports. What a figure shows is worked out apart from its drawing."""
