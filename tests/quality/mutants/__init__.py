"""Mutants of the real upstreams: how many would `check` and `upgrade` catch?"""
