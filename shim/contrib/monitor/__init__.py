"""What the commands, the dashboard and the metrics know of an app. Nothing here decodes with pickle."""
