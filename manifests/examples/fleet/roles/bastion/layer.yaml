datum: v1alpha1
type: Layer
name: bastion
precedence: 20
match:
  labels:
    role: bastion
---
datum: v1alpha1
type: Package
name: openssh-server
desired: {}
---
datum: v1alpha1
type: File
name: sshd-policy
requires:
  - Package[openssh-server]
  - Group[operators]
desired:
  path: /etc/ssh/sshd_config.d/50-bastion.conf
  mode: "0644"
  source: files/sshd.conf
---
datum: v1alpha1
type: Service
name: ssh
reloadOn:
  - File[sshd-policy]
desired:
  state: running
  enabled: true
