"""The pages that the proxy itself shows to the person who is browsing."""
