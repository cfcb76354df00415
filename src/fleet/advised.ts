/** What continuous right-sizing says of one container's memory request, in bytes for each replica. */
export interface Advised {
  namespace: string;
  workload: string;
  container: string;
  replicas: number;
  current: number;
  recommended: number;
}
