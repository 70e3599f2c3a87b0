"""The Kafka back end."""
