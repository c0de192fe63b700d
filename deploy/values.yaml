# The operator's image. It is required, since this project publishes none.
image: ""
imagePullSecrets: []

# What a PodTask may do beside HTTP requests and restarts. Its author needs the same rights.
allow:
  # Run commands in pods.
  exec: false
  # Create Jobs, with any pod spec.
  jobs: false
  # Read Secrets of its namespace.
  secrets: false

# Sends HTTP requests through the API server, for an operator that cannot reach pod IPs.
podProxy: false

# The operator watches only these, and has rights in them alone. With none, it watches all.
namespaces: []
# With `namespaces`, lets it read nodes, for pods whose zone only their node knows.
nodeZones: false

# Installations share the CRDs, so turn this off in all but one.
crds: true

# Without the admission policy, whoever may edit a task has the operator's rights.
policy: true

# Sets no user ID, for a platform that assigns one, as OpenShift does.
assignedUser: false

# How long a shutdown waits for commands and requests. Set it above the longest one that is
# neither repeatable nor durable.
shutdownSeconds: 25

resources:
  requests: {cpu: 10m, memory: 64Mi}

nodeSelector: {}
tolerations: []
priorityClassName: ""

# A ServiceMonitor and the alerts, for the Prometheus Operator.
monitoring:
  enabled: false
  # Those by which your Prometheus selects them.
  labels: {}
