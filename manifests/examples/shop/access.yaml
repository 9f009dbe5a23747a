datum: v1alpha1
type: User
name: "{{ item.name }}"
forEach: people
desired:
  shell: /bin/bash
  createHome: true
  authorizedKeys: "{{ item['keys'] }}"
---
datum: v1alpha1
type: Package
name: openssh-server
desired: {}
---
datum: v1alpha1
type: Setting
name: sshd-{{ item.key }}
forEach: "{'PermitRootLogin': 'no', 'PasswordAuthentication': 'no', 'X11Forwarding': 'no'}"
# The keys are in place before passwords stop working.
requires: ["Package[openssh-server]", "User[*]"]
desired:
  path: /etc/ssh/sshd_config
  format: space
  key: "{{ item.key }}"
  value: "{{ item.value }}"
---
datum: v1alpha1
type: Service
name: ssh
restartOn: Setting[sshd-*]
validate: sshd
onFailure: rollback
desired: {state: running, enabled: true}
