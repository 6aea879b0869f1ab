"""Tables, data sets, bags and message adapters."""
