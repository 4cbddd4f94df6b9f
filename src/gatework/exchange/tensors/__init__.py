"""From other frameworks' tensor ops to a graph. Every importer is a table of its own names for these."""
