apiVersion: v2
name: brokerscope
description: A central gateway that finds RabbitMQ, LavinMQ and Solace pods, exports their metrics and raises alerts
version: 0.3.0
appVersion: 0.3.0
