"""Outputs that are tables with a row for each thing found, in an order that may mean nothing."""
