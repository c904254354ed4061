import os

# No test reaches a git host: an upstream that lives in git comes from a local clone, or is skipped.
os.environ["GIT_ALLOW_PROTOCOL"] = "file"
# Each core already runs tests, and torch's threads would only spin against them.
os.environ.setdefault("OMP_NUM_THREADS", "1")
