# A whole server for Debian 12: nginx, an application, PostgreSQL, sshd and the people who run it.
# It turns off logins by password, so put in your own keys before you converge it.
datum: v1alpha1
type: Layer
name: shop
jinja: ansible
vars:
  release: "1.0"
  postgres: "15"
  people:
    - name: ann
      keys:
        - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIMHpGkOKpTGkGZYDGquWBXU7LFZZaGqyMxVgjpoHh1e+ ann@laptop
    - name: bob
      keys:
        - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIKqZjm1M57fOuXU67mVtv3gnc1wH0TSJjshON5T96fQZ bob@laptop
    - name: cy
      keys:
        - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIPEO53cVUFLVKIX8fZFRU7TtWSeWxBNqCjmPUs/NwdRe cy@laptop
