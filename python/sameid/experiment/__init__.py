"""Recipes, and whole experiments on a protocol."""
