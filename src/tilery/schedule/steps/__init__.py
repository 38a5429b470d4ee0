"""What each transform op does. Every module here is found and imported when a step is looked up."""
