#!/bin/sh
# Starts Mosquitto with the one login herdsight, and no anonymous access.
set -eu
cd /mosquitto/data
rm -f logins
mosquitto_passwd -c -b logins herdsight "${MQTT_PASSWORD:?set MQTT_PASSWORD in .env}"
chown mosquitto logins
printf '%s\n' 'listener 1883' "password_file $PWD/logins" 'persistence true' \
    "persistence_location $PWD/" > mosquitto.conf
exec mosquitto -c mosquitto.conf
