"""What users ask: each input declared once, in groups that the commands share."""
