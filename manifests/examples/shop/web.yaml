datum: v1alpha1
type: Package
name: nginx
desired: {}
---
datum: v1alpha1
type: Directory
name: static
desired: {path: /srv/shop/static, source: files/static, parents: true, purge: true}
---
datum: v1alpha1
type: File
name: nginx-site
requires: Package[nginx]
desired:
  path: /etc/nginx/sites-available/default
  content: |
    server {
        listen 80 default_server;
        location /static/ { root /srv/shop; }
        location / { proxy_pass http://127.0.0.1:8000; }
    }
---
datum: v1alpha1
type: Service
name: nginx
requires: ["Package[nginx]", "Directory[static]", "Service[shop]"]
reloadOn: File[nginx-site]
validate: nginx
onFailure: rollback
desired: {state: running, enabled: true}
