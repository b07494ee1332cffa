"""What `Engine` and `Client` both take from an application: its records and its handlers."""
