"""Config, profiles, site lists, schedules and SafeSearch: pure decisions, no network."""
