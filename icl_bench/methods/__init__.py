"""The methods. Each takes a task and gives predictions; selectors and calibrators are pure array functions."""
