"""What an audit and a consensus share when they are asked for a guarantee on the error or the recall."""
