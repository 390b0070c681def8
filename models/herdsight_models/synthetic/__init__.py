"""Generated cattle: unlimited identities, rendered in three dimensions with numpy alone."""
