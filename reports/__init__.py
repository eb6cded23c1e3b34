"""Results as one document, rendered for the terminal, HTML and PDF. No statistic is computed here."""
