---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: podtask-operator
  namespace: kube-tasks
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podtask-operator
rules:
- apiGroups:
  - kube-tasks.io
  resources:
  - podtasks
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
- apiGroups:
  - kube-tasks.io
  resources:
  - podtasks/status
  verbs:
  - patch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
  - watch
  - patch
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - list
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets/status
  verbs:
  - patch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - list
  - watch
  - create
  - patch
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - kube-tasks.io
  resources:
  - taskoutputs
  verbs:
  - get
  - create
  - patch
- apiGroups:
  - apps
  resources:
  - statefulsets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - replicasets
  verbs:
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - statefulsets
  - deployments
  - replicasets
  - daemonsets
  verbs:
  - list
  - watch
- apiGroups:
  - "*"
  resources:
  - "*/scale"
  verbs:
  - get
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - delete
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - get
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - pods/eviction
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - get
  - delete
- apiGroups:
  - apps
  resources:
  - statefulsets
  - daemonsets
  verbs:
  - get
- apiGroups:
  - apps
  resources:
  - controllerrevisions
  verbs:
  - list
- apiGroups:
  - kube-tasks.io
  resources:
  - podtaskschedules
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - kube-tasks.io
  resources:
  - podtaskschedules/status
  verbs:
  - patch
- apiGroups:
  - kube-tasks.io
  resources:
  - podtasks
  verbs:
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - operator.kube-tasks.io
  resources:
  - podtasks.kube-tasks.io
  verbs:
  - operate
- apiGroups:
  - operator.kube-tasks.io
  resources:
  - podtaskschedules.kube-tasks.io
  - podtasks.kube-tasks.io
  verbs:
  - operate
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: podtask-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: podtask-operator
subjects:
- kind: ServiceAccount
  name: podtask-operator
  namespace: kube-tasks
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: podtask-operator-pools
  namespace: kube-tasks
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: podtask-operator-pools
  namespace: kube-tasks
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: podtask-operator-pools
subjects:
- kind: ServiceAccount
  name: podtask-operator
  namespace: kube-tasks
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
  name: podtask-operator-view
rules:
- apiGroups:
  - kube-tasks.io
  resources:
  - podtasks
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - kube-tasks.io
  resources:
  - podtaskschedules
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
  name: podtask-operator-output
rules:
- apiGroups:
  - kube-tasks.io
  resources:
  - taskoutputs
  verbs:
  - get
  - list
  - watch
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podtask-operator.podtasks.kube-tasks.io
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: "!authorizer.group('operator.kube-tasks.io').resource('podtasks.kube-tasks.io').subresource('').namespace(request.namespace).name('').check('operate').allowed()"
    name: not-the-operator
  matchConstraints:
    objectSelector: {}
    resourceRules:
    - apiGroups:
      - kube-tasks.io
      apiVersions:
      - "*"
      operations:
      - CREATE
      - UPDATE
      resources:
      - podtasks
  validations:
  - expression: "!('kube-tasks.io/ledger' in variables.now) || variables.now[?'kube-tasks.io/ledger'] == variables.before[?'kube-tasks.io/ledger'] || oldObject == null"
    message: >-
      only the operator or an administrator may change the annotation
      kube-tasks.io/ledger
    reason: Forbidden
  - expression: "!('kube-tasks.io/history' in variables.now) || variables.now[?'kube-tasks.io/history'] == variables.before[?'kube-tasks.io/history']"
    message: >-
      only the operator or an administrator may write the annotation
      kube-tasks.io/history; leave it as it is, or on a copy leave it out
    reason: Forbidden
  - expression: "!('kube-tasks.io/tick' in variables.now) || variables.now[?'kube-tasks.io/tick'] == variables.before[?'kube-tasks.io/tick']"
    message: >-
      only the operator or an administrator may write the annotation
      kube-tasks.io/tick; leave it as it is, or on a copy leave it out
    reason: Forbidden
  - expression: "!('kube-tasks.io/created-by' in variables.now) || variables.now[?'kube-tasks.io/created-by'] == variables.before[?'kube-tasks.io/created-by'] || oldObject == null && variables.now['kube-tasks.io/created-by'] == request.userInfo.username"
    message: >-
      the annotation kube-tasks.io/created-by can only be your own user name, on a
      new task
    reason: Forbidden
  - expression: "!('kube-tasks.io/triggered-by' in variables.now) || variables.now[?'kube-tasks.io/triggered-by'] == variables.before[?'kube-tasks.io/triggered-by']"
    message: >-
      only the operator or an administrator may write the annotation
      kube-tasks.io/triggered-by; leave it as it is, or on a copy leave it out
    reason: Forbidden
  - expression: "!(oldObject == null || object.?spec != oldObject.?spec) || !dyn(object).?spec.?pool.?name.hasValue() || authorizer.group('kube-tasks.io').resource('pools').name(string(dyn(object).?spec.?pool.?name.value()).trim()).check('join').allowed()"
    message: >-
      naming a pool needs the right to join it, on pools.kube-tasks.io in all
      namespaces
    reason: Forbidden
  - expression: >-
      variables.now[?'kube-tasks.io/policy'] ==
      variables.before[?'kube-tasks.io/policy'] || !(variables.now[?'kube-tasks.io/policy'].orValue('').contains('pool') ||
      variables.now[?'kube-tasks.io/policy'].orValue('').contains('\\u')) ||
      authorizer.group('kube-tasks.io').resource('pools').name('').check('join').allowed()
    message: >-
      a pool in the annotation kube-tasks.io/policy needs the right to join all
      pools.kube-tasks.io
    reason: Forbidden
  - expression: "!('kube-tasks.io/approved-by' in variables.now) || variables.now[?'kube-tasks.io/approved-by'] == variables.before[?'kube-tasks.io/approved-by'] && (variables.now[?'kube-tasks.io/approve'] == variables.before[?'kube-tasks.io/approve'] || !variables.now['kube-tasks.io/approved-by'].startsWith(variables.now[?'kube-tasks.io/approve'].orValue('') + ' by ')) || variables.now['kube-tasks.io/approved-by'] == variables.now[?'kube-tasks.io/approve'].orValue('') + ' by ' + request.userInfo.username"
    message: >-
      set kube-tasks.io/approved-by to the value of kube-tasks.io/approve, then by
      and your own user name, or remove it
    reason: Forbidden
  - expression: "!(variables.isEdit) || authorizer.group('kube-tasks.io').resource('podtasks').subresource('').namespace(request.namespace).name('').check('create').allowed()"
    message: this needs the right to create podtasks
    reason: Forbidden
  - expression: "!(variables.isEdit && (variables.steps.exists(steps, steps.exists(step, has(step.exec))))) || authorizer.group('').resource('pods').subresource('exec').namespace(request.namespace).name('').check('create').allowed()"
    message: this needs the right to create pods/exec
    reason: Forbidden
  - expression: "!(variables.isEdit && (variables.steps.exists(steps, steps.exists(step, has(step.http) && step.http.?method.orValue('GET').upperAscii() == 'GET')))) || authorizer.group('').resource('pods').subresource('proxy').namespace(request.namespace).name('').check('get').allowed()"
    message: this needs the right to get pods/proxy
    reason: Forbidden
  - expression: "!(variables.isEdit && (variables.steps.exists(steps, steps.exists(step, has(step.http) && step.http.?method.orValue('GET').upperAscii() == 'POST')))) || authorizer.group('').resource('pods').subresource('proxy').namespace(request.namespace).name('').check('create').allowed()"
    message: this needs the right to create pods/proxy
    reason: Forbidden
  - expression: "!(variables.isEdit && (variables.steps.exists(steps, steps.exists(step, has(step.http) && step.http.?method.orValue('GET').upperAscii() == 'PUT')))) || authorizer.group('').resource('pods').subresource('proxy').namespace(request.namespace).name('').check('update').allowed()"
    message: this needs the right to update pods/proxy
    reason: Forbidden
  - expression: "!(variables.isEdit && (variables.steps.exists(steps, steps.exists(step, has(step.http) && step.http.?method.orValue('GET').upperAscii() == 'PATCH')))) || authorizer.group('').resource('pods').subresource('proxy').namespace(request.namespace).name('').check('patch').allowed()"
    message: this needs the right to patch pods/proxy
    reason: Forbidden
  - expression: "!(variables.isEdit && (variables.steps.exists(steps, steps.exists(step, has(step.http) && step.http.?method.orValue('GET').upperAscii() == 'DELETE')))) || authorizer.group('').resource('pods').subresource('proxy').namespace(request.namespace).name('').check('delete').allowed()"
    message: this needs the right to delete pods/proxy
    reason: Forbidden
  - expression: "!(variables.isEdit && (variables.steps.exists(steps, steps.exists(step, has(step.job))))) || authorizer.group('batch').resource('jobs').subresource('').namespace(request.namespace).name('').check('create').allowed()"
    message: this needs the right to create jobs
    reason: Forbidden
  - expression: "!(variables.isEdit && (variables.steps.exists(steps, steps.exists(step, has(step.restart))))) || authorizer.group('').resource('pods').subresource('eviction').namespace(request.namespace).name('').check('create').allowed()"
    message: this needs the right to create pods/eviction
    reason: Forbidden
  - expression: "!(variables.isEdit && (variables.task.jobs.exists(job, ([job] + job.?steps.orValue([])).exists(step, has(step.restart) && (step.restart.?outdated.orValue(false) || job.?repair.orValue(false) || job.?ignoreDisruptionBudgets.orValue(false)))))) || authorizer.group('').resource('pods').subresource('').namespace(request.namespace).name('').check('delete').allowed()"
    message: this needs the right to delete pods
    reason: Forbidden
  - expression: >-
      size(variables.names2_0) == 0 || variables.names2_waived ||
      authorizer.group('').resource('secrets').subresource('').namespace(request.namespace).name(variables.names2_0[0]).check('get').allowed()
    message: this needs the right to get secrets
    messageExpression: "'this needs the right to get secrets named ' + string(variables.names2_0[0])"
    reason: Forbidden
  - expression: >-
      size(variables.names2_1) == 0 || variables.names2_waived ||
      authorizer.group('').resource('secrets').subresource('').namespace(request.namespace).name(variables.names2_1[0]).check('get').allowed()
    message: this needs the right to get secrets
    messageExpression: "'this needs the right to get secrets named ' + string(variables.names2_1[0])"
    reason: Forbidden
  - expression: >-
      size(variables.names2_2) == 0 || variables.names2_waived ||
      authorizer.group('').resource('secrets').subresource('').namespace(request.namespace).name(variables.names2_2[0]).check('get').allowed()
    message: this needs the right to get secrets
    messageExpression: "'this needs the right to get secrets named ' + string(variables.names2_2[0])"
    reason: Forbidden
  - expression: >-
      size(variables.names2_3) == 0 || variables.names2_waived ||
      authorizer.group('').resource('secrets').subresource('').namespace(request.namespace).name(variables.names2_3[0]).check('get').allowed()
    message: this needs the right to get secrets
    messageExpression: "'this needs the right to get secrets named ' + string(variables.names2_3[0])"
    reason: Forbidden
  - expression: >-
      size(variables.names2_4) == 0 || variables.names2_waived ||
      authorizer.group('').resource('secrets').subresource('').namespace(request.namespace).name(variables.names2_4[0]).check('get').allowed()
    message: this needs the right to get secrets
    messageExpression: "'this needs the right to get secrets named ' + string(variables.names2_4[0])"
    reason: Forbidden
  - expression: >-
      size(variables.names2_5) == 0 || variables.names2_waived ||
      authorizer.group('').resource('secrets').subresource('').namespace(request.namespace).name(variables.names2_5[0]).check('get').allowed()
    message: this needs the right to get secrets
    messageExpression: "'this needs the right to get secrets named ' + string(variables.names2_5[0])"
    reason: Forbidden
  - expression: >-
      size(variables.names2_6) == 0 || variables.names2_waived ||
      authorizer.group('').resource('secrets').subresource('').namespace(request.namespace).name(variables.names2_6[0]).check('get').allowed()
    message: this needs the right to get secrets
    messageExpression: "'this needs the right to get secrets named ' + string(variables.names2_6[0])"
    reason: Forbidden
  - expression: >-
      size(variables.names2_7) == 0 || variables.names2_waived ||
      authorizer.group('').resource('secrets').subresource('').namespace(request.namespace).name(variables.names2_7[0]).check('get').allowed()
    message: this needs the right to get secrets
    messageExpression: "'this needs the right to get secrets named ' + string(variables.names2_7[0])"
    reason: Forbidden
  - expression: >-
      size(variables.names2_8) == 0 || variables.names2_waived ||
      authorizer.group('').resource('secrets').subresource('').namespace(request.namespace).name(variables.names2_8[0]).check('get').allowed()
    message: this needs the right to get secrets
    messageExpression: "'this needs the right to get secrets named ' + string(variables.names2_8[0])"
    reason: Forbidden
  - expression: >-
      size(variables.names2_9) == 0 || variables.names2_waived ||
      authorizer.group('').resource('secrets').subresource('').namespace(request.namespace).name(variables.names2_9[0]).check('get').allowed()
    message: this needs the right to get secrets
    messageExpression: "'this needs the right to get secrets named ' + string(variables.names2_9[0])"
    reason: Forbidden
  - expression: size(variables.names2_10) == 0 || variables.names2_waived
    message: naming more than 10 secrets needs the right to get all
    reason: Forbidden
  variables:
  - expression: dyn(object.metadata).?annotations.orValue({})
    name: now
  - expression: "oldObject == null ? dyn({}) : dyn(oldObject.metadata).?annotations.orValue({})"
    name: before
  - expression: >-
      oldObject == null || object.?spec != oldObject.?spec ||
      dyn(object.metadata).?labels[?'kube-tasks.io/schedule'] !=
      dyn(oldObject.metadata).?labels[?'kube-tasks.io/schedule'] || dyn(object.metadata).?ownerReferences.orValue([]).exists(new,
      !dyn(oldObject.metadata).?ownerReferences.orValue([]).exists(old, old.uid ==
      new.uid)) ||
      ["kube-tasks.io/policy","kube-tasks.io/rerun-failed","kube-tasks.io/rerun-unfinished","kube-tasks.io/ledger","kube-tasks.io/history","kube-tasks.io/tick","kube-tasks.io/created-by","kube-tasks.io/triggered-by"].exists(key, variables.now[?key] != variables.before[?key])
    name: isEdit
  - expression: dyn(object.spec)
    name: task
  - expression: >-
      variables.task.jobs.map(job, [job] + job.?steps.orValue([]) +
      job.?finally.orValue([]) + [job.?pods.?lastIf.orValue({}), job.?pods.?onlyIf.orValue({})]) +
      [[variables.task.?gate.orValue({})]]
    name: steps
  - expression: "!variables.isEdit || authorizer.group('').resource('secrets').subresource('').namespace(request.namespace).name('').check('get').allowed()"
    name: names2_waived
  - expression: "variables.isEdit ? variables.steps.map(steps, steps.map(step, string(step.?exec.?stdinFrom.?secret.orValue('') + (!has(step.http) ? '' : ' ' + step.http.?tls.?ca.?secret.orValue('') + ' ' + step.http.?tls.?clientCertificate.?secret.orValue('') + ' ' + step.http.?headersFrom.orValue({}).map(name, string(step.http.headersFrom[name].secret)).join(' ')))).join(' ')).join(' ').split(' ').filter(name, name != '') : []"
    name: names2_0
  - expression: variables.names2_0.filter(name, name != variables.names2_0[0])
    name: names2_1
  - expression: variables.names2_1.filter(name, name != variables.names2_1[0])
    name: names2_2
  - expression: variables.names2_2.filter(name, name != variables.names2_2[0])
    name: names2_3
  - expression: variables.names2_3.filter(name, name != variables.names2_3[0])
    name: names2_4
  - expression: variables.names2_4.filter(name, name != variables.names2_4[0])
    name: names2_5
  - expression: variables.names2_5.filter(name, name != variables.names2_5[0])
    name: names2_6
  - expression: variables.names2_6.filter(name, name != variables.names2_6[0])
    name: names2_7
  - expression: variables.names2_7.filter(name, name != variables.names2_7[0])
    name: names2_8
  - expression: variables.names2_8.filter(name, name != variables.names2_8[0])
    name: names2_9
  - expression: variables.names2_9.filter(name, name != variables.names2_9[0])
    name: names2_10
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podtask-operator.podtasks.kube-tasks.io
spec:
  policyName: podtask-operator.podtasks.kube-tasks.io
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podtask-operator.podtaskschedules.kube-tasks.io
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: "!authorizer.group('operator.kube-tasks.io').resource('podtaskschedules.kube-tasks.io').subresource('').namespace(request.namespace).name('').check('operate').allowed()"
    name: not-the-operator
  matchConstraints:
    objectSelector: {}
    resourceRules:
    - apiGroups:
      - kube-tasks.io
      apiVersions:
      - "*"
      operations:
      - CREATE
      - UPDATE
      resources:
      - podtaskschedules
  validations:
  - expression: "!('kube-tasks.io/ticks' in variables.now) || variables.now[?'kube-tasks.io/ticks'] == variables.before[?'kube-tasks.io/ticks'] || oldObject == null"
    message: >-
      only the operator or an administrator may change the annotation
      kube-tasks.io/ticks
    reason: Forbidden
  - expression: "!(oldObject == null || object.?spec != oldObject.?spec) || !dyn(object).?spec.?template.?pool.?name.hasValue() || authorizer.group('kube-tasks.io').resource('pools').name(string(dyn(object).?spec.?template.?pool.?name.value()).trim()).check('join').allowed()"
    message: >-
      naming a pool needs the right to join it, on pools.kube-tasks.io in all
      namespaces
    reason: Forbidden
  - expression: >-
      variables.now[?'kube-tasks.io/policy'] ==
      variables.before[?'kube-tasks.io/policy'] || !(variables.now[?'kube-tasks.io/policy'].orValue('').contains('pool') ||
      variables.now[?'kube-tasks.io/policy'].orValue('').contains('\\u')) ||
      authorizer.group('kube-tasks.io').resource('pools').name('').check('join').allowed()
    message: >-
      a pool in the annotation kube-tasks.io/policy needs the right to join all
      pools.kube-tasks.io
    reason: Forbidden
  - expression: "!('kube-tasks.io/triggered-by' in variables.now) || variables.now[?'kube-tasks.io/triggered-by'] == variables.before[?'kube-tasks.io/triggered-by'] && (variables.now[?'kube-tasks.io/trigger'] == variables.before[?'kube-tasks.io/trigger'] || !variables.now['kube-tasks.io/triggered-by'].startsWith(variables.now[?'kube-tasks.io/trigger'].orValue('') + ' by ')) || variables.now['kube-tasks.io/triggered-by'] == variables.now[?'kube-tasks.io/trigger'].orValue('') + ' by ' + request.userInfo.username"
    message: >-
      set kube-tasks.io/triggered-by to the value of kube-tasks.io/trigger, then by
      and your own user name, or remove it
    reason: Forbidden
  - expression: "!(variables.isEdit) || authorizer.group('kube-tasks.io').resource('podtaskschedules').subresource('').namespace(request.namespace).name('').check('create').allowed()"
    message: this needs the right to create podtaskschedules
    reason: Forbidden
  - expression: "!(variables.isEdit && (variables.steps.exists(steps, steps.exists(step, has(step.exec))))) || authorizer.group('').resource('pods').subresource('exec').namespace(request.namespace).name('').check('create').allowed()"
    message: this needs the right to create pods/exec
    reason: Forbidden
  - expression: "!(variables.isEdit && (variables.steps.exists(steps, steps.exists(step, has(step.http) && step.http.?method.orValue('GET').upperAscii() == 'GET')))) || authorizer.group('').resource('pods').subresource('proxy').namespace(request.namespace).name('').check('get').allowed()"
    message: this needs the right to get pods/proxy
    reason: Forbidden
  - expression: "!(variables.isEdit && (variables.steps.exists(steps, steps.exists(step, has(step.http) && step.http.?method.orValue('GET').upperAscii() == 'POST')))) || authorizer.group('').resource('pods').subresource('proxy').namespace(request.namespace).name('').check('create').allowed()"
    message: this needs the right to create pods/proxy
    reason: Forbidden
  - expression: "!(variables.isEdit && (variables.steps.exists(steps, steps.exists(step, has(step.http) && step.http.?method.orValue('GET').upperAscii() == 'PUT')))) || authorizer.group('').resource('pods').subresource('proxy').namespace(request.namespace).name('').check('update').allowed()"
    message: this needs the right to update pods/proxy
    reason: Forbidden
  - expression: "!(variables.isEdit && (variables.steps.exists(steps, steps.exists(step, has(step.http) && step.http.?method.orValue('GET').upperAscii() == 'PATCH')))) || authorizer.group('').resource('pods').subresource('proxy').namespace(request.namespace).name('').check('patch').allowed()"
    message: this needs the right to patch pods/proxy
    reason: Forbidden
  - expression: "!(variables.isEdit && (variables.steps.exists(steps, steps.exists(step, has(step.http) && step.http.?method.orValue('GET').upperAscii() == 'DELETE')))) || authorizer.group('').resource('pods').subresource('proxy').namespace(request.namespace).name('').check('delete').allowed()"
    message: this needs the right to delete pods/proxy
    reason: Forbidden
  - expression: "!(variables.isEdit && (variables.steps.exists(steps, steps.exists(step, has(step.job))))) || authorizer.group('batch').resource('jobs').subresource('').namespace(request.namespace).name('').check('create').allowed()"
    message: this needs the right to create jobs
    reason: Forbidden
  - expression: "!(variables.isEdit && (variables.steps.exists(steps, steps.exists(step, has(step.restart))))) || authorizer.group('').resource('pods').subresource('eviction').namespace(request.namespace).name('').check('create').allowed()"
    message: this needs the right to create pods/eviction
    reason: Forbidden
  - expression: "!(variables.isEdit && (variables.task.jobs.exists(job, ([job] + job.?steps.orValue([])).exists(step, has(step.restart) && (step.restart.?outdated.orValue(false) || job.?repair.orValue(false) || job.?ignoreDisruptionBudgets.orValue(false)))))) || authorizer.group('').resource('pods').subresource('').namespace(request.namespace).name('').check('delete').allowed()"
    message: this needs the right to delete pods
    reason: Forbidden
  - expression: >-
      size(variables.names2_0) == 0 || variables.names2_waived ||
      authorizer.group('').resource('secrets').subresource('').namespace(request.namespace).name(variables.names2_0[0]).check('get').allowed()
    message: this needs the right to get secrets
    messageExpression: "'this needs the right to get secrets named ' + string(variables.names2_0[0])"
    reason: Forbidden
  - expression: >-
      size(variables.names2_1) == 0 || variables.names2_waived ||
      authorizer.group('').resource('secrets').subresource('').namespace(request.namespace).name(variables.names2_1[0]).check('get').allowed()
    message: this needs the right to get secrets
    messageExpression: "'this needs the right to get secrets named ' + string(variables.names2_1[0])"
    reason: Forbidden
  - expression: >-
      size(variables.names2_2) == 0 || variables.names2_waived ||
      authorizer.group('').resource('secrets').subresource('').namespace(request.namespace).name(variables.names2_2[0]).check('get').allowed()
    message: this needs the right to get secrets
    messageExpression: "'this needs the right to get secrets named ' + string(variables.names2_2[0])"
    reason: Forbidden
  - expression: >-
      size(variables.names2_3) == 0 || variables.names2_waived ||
      authorizer.group('').resource('secrets').subresource('').namespace(request.namespace).name(variables.names2_3[0]).check('get').allowed()
    message: this needs the right to get secrets
    messageExpression: "'this needs the right to get secrets named ' + string(variables.names2_3[0])"
    reason: Forbidden
  - expression: >-
      size(variables.names2_4) == 0 || variables.names2_waived ||
      authorizer.group('').resource('secrets').subresource('').namespace(request.namespace).name(variables.names2_4[0]).check('get').allowed()
    message: this needs the right to get secrets
    messageExpression: "'this needs the right to get secrets named ' + string(variables.names2_4[0])"
    reason: Forbidden
  - expression: >-
      size(variables.names2_5) == 0 || variables.names2_waived ||
      authorizer.group('').resource('secrets').subresource('').namespace(request.namespace).name(variables.names2_5[0]).check('get').allowed()
    message: this needs the right to get secrets
    messageExpression: "'this needs the right to get secrets named ' + string(variables.names2_5[0])"
    reason: Forbidden
  - expression: >-
      size(variables.names2_6) == 0 || variables.names2_waived ||
      authorizer.group('').resource('secrets').subresource('').namespace(request.namespace).name(variables.names2_6[0]).check('get').allowed()
    message: this needs the right to get secrets
    messageExpression: "'this needs the right to get secrets named ' + string(variables.names2_6[0])"
    reason: Forbidden
  - expression: >-
      size(variables.names2_7) == 0 || variables.names2_waived ||
      authorizer.group('').resource('secrets').subresource('').namespace(request.namespace).name(variables.names2_7[0]).check('get').allowed()
    message: this needs the right to get secrets
    messageExpression: "'this needs the right to get secrets named ' + string(variables.names2_7[0])"
    reason: Forbidden
  - expression: >-
      size(variables.names2_8) == 0 || variables.names2_waived ||
      authorizer.group('').resource('secrets').subresource('').namespace(request.namespace).name(variables.names2_8[0]).check('get').allowed()
    message: this needs the right to get secrets
    messageExpression: "'this needs the right to get secrets named ' + string(variables.names2_8[0])"
    reason: Forbidden
  - expression: >-
      size(variables.names2_9) == 0 || variables.names2_waived ||
      authorizer.group('').resource('secrets').subresource('').namespace(request.namespace).name(variables.names2_9[0]).check('get').allowed()
    message: this needs the right to get secrets
    messageExpression: "'this needs the right to get secrets named ' + string(variables.names2_9[0])"
    reason: Forbidden
  - expression: size(variables.names2_10) == 0 || variables.names2_waived
    message: naming more than 10 secrets needs the right to get all
    reason: Forbidden
  variables:
  - expression: dyn(object.metadata).?annotations.orValue({})
    name: now
  - expression: "oldObject == null ? dyn({}) : dyn(oldObject.metadata).?annotations.orValue({})"
    name: before
  - expression: >-
      oldObject == null || [object.spec, oldObject.spec].exists(spec,
      dyn(spec).exists(field, field != 'suspend' && dyn(object.spec)[?field] !=
      dyn(oldObject.spec)[?field])) || dyn(object.metadata).?ownerReferences.orValue([]).exists(new,
      !dyn(oldObject.metadata).?ownerReferences.orValue([]).exists(old, old.uid == new.uid)) ||
      ["kube-tasks.io/policy","kube-tasks.io/rerun-failed","kube-tasks.io/rerun-unfinished","kube-tasks.io/ticks"].exists(key, variables.now[?key] != variables.before[?key])
    name: isEdit
  - expression: dyn(object.spec.template)
    name: task
  - expression: >-
      variables.task.jobs.map(job, [job] + job.?steps.orValue([]) +
      job.?finally.orValue([]) + [job.?pods.?lastIf.orValue({}), job.?pods.?onlyIf.orValue({})]) +
      [[variables.task.?gate.orValue({})]]
    name: steps
  - expression: "!variables.isEdit || authorizer.group('').resource('secrets').subresource('').namespace(request.namespace).name('').check('get').allowed()"
    name: names2_waived
  - expression: "variables.isEdit ? variables.steps.map(steps, steps.map(step, string(step.?exec.?stdinFrom.?secret.orValue('') + (!has(step.http) ? '' : ' ' + step.http.?tls.?ca.?secret.orValue('') + ' ' + step.http.?tls.?clientCertificate.?secret.orValue('') + ' ' + step.http.?headersFrom.orValue({}).map(name, string(step.http.headersFrom[name].secret)).join(' ')))).join(' ')).join(' ').split(' ').filter(name, name != '') : []"
    name: names2_0
  - expression: variables.names2_0.filter(name, name != variables.names2_0[0])
    name: names2_1
  - expression: variables.names2_1.filter(name, name != variables.names2_1[0])
    name: names2_2
  - expression: variables.names2_2.filter(name, name != variables.names2_2[0])
    name: names2_3
  - expression: variables.names2_3.filter(name, name != variables.names2_3[0])
    name: names2_4
  - expression: variables.names2_4.filter(name, name != variables.names2_4[0])
    name: names2_5
  - expression: variables.names2_5.filter(name, name != variables.names2_5[0])
    name: names2_6
  - expression: variables.names2_6.filter(name, name != variables.names2_6[0])
    name: names2_7
  - expression: variables.names2_7.filter(name, name != variables.names2_7[0])
    name: names2_8
  - expression: variables.names2_8.filter(name, name != variables.names2_8[0])
    name: names2_9
  - expression: variables.names2_9.filter(name, name != variables.names2_9[0])
    name: names2_10
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podtask-operator.podtaskschedules.kube-tasks.io
spec:
  policyName: podtask-operator.podtaskschedules.kube-tasks.io
  validationActions:
  - Deny
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: podtask-operator-leader
  namespace: kube-tasks
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - podtask-operator
  resources:
  - leases
  verbs:
  - get
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: podtask-operator-leader
  namespace: kube-tasks
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: podtask-operator-leader
subjects:
- kind: ServiceAccount
  name: podtask-operator
  namespace: kube-tasks
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/name: podtask-operator
  name: podtask-operator-metrics
  namespace: kube-tasks
spec:
  clusterIP: None
  ports:
  - name: metrics
    port: 8080
  selector:
    app.kubernetes.io/name: podtask-operator
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: podtask-operator
  namespace: kube-tasks
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: podtask-operator
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: podtask-operator
  namespace: kube-tasks
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: podtask-operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: podtask-operator
    spec:
      containers:
      - args:
        - --listen=:8080
        - --lease-name=podtask-operator
        - --lease-duration=15s
        - --shutdown-timeout=25s
        image: podtask-operator
        livenessProbe:
          httpGet:
            path: /healthz
            port: metrics
          timeoutSeconds: 5
        name: operator
        ports:
        - containerPort: 8080
          name: metrics
        readinessProbe:
          httpGet:
            path: /readyz
            port: metrics
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 10m
            memory: 64Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsNonRoot: true
          runAsUser: 65532
          seccompProfile:
            type: RuntimeDefault
      serviceAccountName: podtask-operator
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/name: podtask-operator
        matchLabelKeys:
        - pod-template-hash
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      - labelSelector:
          matchLabels:
            app.kubernetes.io/name: podtask-operator
        matchLabelKeys:
        - pod-template-hash
        maxSkew: 1
        topologyKey: topology.kubernetes.io/zone
        whenUnsatisfiable: ScheduleAnyway
