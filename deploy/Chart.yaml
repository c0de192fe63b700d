apiVersion: v2
name: podtask-operator
description: Runs commands, requests, restarts and Jobs across the pods of a workload
version: 0.3.0
appVersion: 0.3.0
