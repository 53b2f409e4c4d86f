"""Intervals, differences and crossings, as functions of arrays."""
