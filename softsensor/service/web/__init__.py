"""The read-only dashboard, /healthz, /livez and /metrics. docs/dashboard.md describes them."""
