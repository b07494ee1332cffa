"""All use of Kafka and Faust."""
