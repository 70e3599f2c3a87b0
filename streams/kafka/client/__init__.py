"""Connecting to Kafka: clients, their settings, and retries."""
