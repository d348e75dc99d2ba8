//! RabbitMQ between the queue and the workers.
