"""The mitmproxy addon. Nothing else imports mitmproxy."""
