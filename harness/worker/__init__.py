"""The search. Runs beside the upstream, so it imports only torch and the standard library."""
