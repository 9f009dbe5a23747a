# packaging/build defines the version and the staged tree, whose program is already stripped.
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none

Name: datum-agent
Version: %{datum_version}
Release: 1
Summary: Configuration agent that repairs drift as it happens
License: Apache-2.0
Group: System/Management
Packager: %{datum_maintainer}
Suggests: git-core, gnupg2, openssh-clients

%description
datum reads YAML manifests of files, packages, services and users, brings
the host to them, and checks that it did. It runs once or as a service.

%prep

%build

%install
cp -a "%{datum_tree}/." "%{buildroot}"

# systemd's own macros are not used, so that this builds on any distribution.
%post
if [ "$1" -eq 1 ] && command -v systemctl >/dev/null; then
  systemctl --no-reload preset datum.service || :
fi
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || :
fi

%preun
if [ "$1" -eq 0 ] && command -v systemctl >/dev/null; then
  systemctl --no-reload disable datum.service || :
  if [ -d /run/systemd/system ]; then
    systemctl stop datum.service || :
  fi
fi

%postun
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || :
  # An agent that is upgrading itself restarts once it has saved its report.
  if [ "$1" -ge 1 ] && [ -z "${DATUM_RESTARTS_ITSELF:-}" ]; then
    systemctl try-restart datum.service || :
  fi
fi

%files
%dir /etc/datum
%dir /etc/datum/manifests
%config(noreplace) /etc/datum/agent.yaml
/usr/bin/datum
/usr/lib/systemd/system/datum.service
/usr/share/bash-completion/completions/datum
/usr/share/datum
/usr/share/fish/vendor_completions.d/datum.fish
/usr/share/zsh/site-functions/_datum
%doc /usr/share/doc/datum-agent
%license /usr/share/licenses/datum-agent
%doc /usr/share/man/man1/datum*.1.gz

%changelog
* %{datum_date} %{datum_maintainer} - %{datum_version}-1
- Release %{datum_version}.
