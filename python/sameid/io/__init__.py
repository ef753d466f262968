"""Files: protocols, trials, scores, models, and other toolkits' formats."""
