"""The programs: worker and beat."""
