"""All that looks at what an earlier release stored."""
