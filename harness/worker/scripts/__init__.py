"""A script for each finding, which needs only torch and the upstream."""
