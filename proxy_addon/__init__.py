"""The proxy, its policy, its log and its commands."""
