#!/bin/sh
# Makes the database at the first start, then runs PostgreSQL.
set -eu

if [ ! -d /data/db ]; then
  # Renamed when whole, so that a start that is cut short leaves nothing half made.
  rm -rf /data/draft
  initdb --pgdata=/data/draft --no-locale --encoding=UTF8 --auth=trust --data-checksums --wal-segsize=1 --no-sync
  echo 'CREATE TABLE rows (id uuid PRIMARY KEY DEFAULT gen_random_uuid())' | postgres --single -F -D /data/draft postgres
  sync --file-system /data/draft
  mv /data/draft /data/db
fi

# The kubelet opens a volume's files to the pod's group, which PostgreSQL refuses.
chmod 700 /data/db
# One that came with a snapshot names a process of another pod.
rm -f /data/db/postmaster.pid
exec postgres -D /data/db -c listen_addresses= -c unix_socket_directories=/tmp -c shared_buffers=16MB -c max_wal_size=32MB -c jit=off
