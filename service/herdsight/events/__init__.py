"""Tells other systems what happens: webhooks and MQTT, fed from the outbox."""
