"""Readers for users' files: tables of predictions, features and costs, in the forms in which people save them."""
