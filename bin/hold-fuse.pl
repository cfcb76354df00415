# Usage: perl hold-fuse.pl PID READY_FILE
#
# Keeps a process's FUSE connection open until this one is killed. If that process dies, reads and writes of its files
# then wait, where they would fail. Node.js cannot make the two system calls that this takes, and tgt brings Perl along.
use strict;

my ($pid, $ready_file) = @ARGV;
my ($pidfd_open, $pidfd_getfd) = (434, 438);
$SIG{TERM} = "IGNORE";

my ($fd) = map { /(\d+)$/ } grep { readlink eq "/dev/fuse" } glob "/proc/$pid/fd/*";
defined $fd or die "process $pid has no FUSE connection\n";
my $process = syscall($pidfd_open, $pid + 0, 0);
$process >= 0 && syscall($pidfd_getfd, $process, $fd + 0, 0) >= 0 or die "cannot share the FUSE connection: $!\n";

open(my $ready, ">", $ready_file) or die "cannot write $ready_file: $!\n";
sleep;
